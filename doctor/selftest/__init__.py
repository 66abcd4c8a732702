"""The replication test: `target` decides what to run, `process` runs `child`, and `verdict` judges it."""
