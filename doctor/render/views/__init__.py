"""What is shown of each part of a report. A part's view has its name, and a function `blocks(report)`."""
