"""The IPython extension: the `%xla_doctor` magic, and a diagnosis under a cell that fails."""
