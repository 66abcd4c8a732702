"""The rules: case and index in, findings out.

`environment` judges snapshots, `code` notebooks and scripts, and `log` pasted text. A new module in one
of those folders is found by itself.
"""
