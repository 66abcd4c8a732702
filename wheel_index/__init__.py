"""What goes with what: torch_xla's releases, their wheels, their companions and the TPUs they know."""
