"""Machine learning: the networks, their data sets, training, evaluation and simulation."""
