"""Step 5: link a survey's cracks to the history, and prove each change in earlier imagery."""
