"""Step 1: put a survey on the ground, in the frame of the surveys before it."""
