"""`report.html`: one page that holds its own pictures."""
