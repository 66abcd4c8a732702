"""The frozen records that pass between the stages. They hold no judgement and touch no machine."""
