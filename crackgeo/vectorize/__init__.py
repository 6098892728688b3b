"""Step 4: join ridge pixels from all patches into cracks with centre lines."""
