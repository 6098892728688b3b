"""Step 3: run the networks over patches or plain photos."""
