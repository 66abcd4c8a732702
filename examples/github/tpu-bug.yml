# Copy to .github/ISSUE_TEMPLATE/, or add the last field to a form that you have.
name: A problem on a TPU
description: Something fails or hangs with torch_xla.
body:
  - type: textarea
    id: log
    attributes:
      label: What happened?
      description: The whole output as text, from the first error on.
      render: text
    validations:
      required: true
  - type: textarea
    id: xla-doctor
    attributes:
      label: Your environment
      description: |
        Run this where it fails (in a notebook, with `!` before each line), and paste all that it prints.
        ```
        pip install git+https://github.com/OWNER/xla-doctor
        xla-doctor check --markdown
        ```
    validations:
      required: true
