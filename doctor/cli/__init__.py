"""The command line. A command's module has `configure(parser)` and `run(args)`, and is imported on use."""
