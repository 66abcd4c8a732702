name: A wrong diagnosis
description: xla-doctor blamed the wrong thing, missed a fault, or gave a cure that did not work.
body:
  - type: textarea
    id: wrong
    attributes:
      label: What is wrong with the diagnosis?
      description: Name the rule, if there is one. Say what the cause really was, and how you know.
    validations:
      required: true
  - type: textarea
    id: report
    attributes:
      label: The report
      description: |
        Run the same command with `--markdown`, and paste all that it prints, the folded snapshot included.
        Read it first: it hides the secrets and names that it recognises, and may not recognise all.
    validations:
      required: true
  - type: textarea
    id: input
    attributes:
      label: The log or code that it read
      description: For `explain`, or `check` on a file. Nothing hides secrets here, so take them out yourself.
      render: text
  - type: checkboxes
    id: consent
    attributes:
      label: As a test
      options:
        - label: This issue's text may be added to xla-doctor's tests, under the project's licence.
