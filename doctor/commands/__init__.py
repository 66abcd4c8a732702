"""One module for each command. They serve the command line, the notebook magic and the Python API alike."""
