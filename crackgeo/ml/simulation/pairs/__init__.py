"""Two dates of the same ground, with a known change, to train the change network.

ground -> growth (the cracks of each date) -> days (what else differs) -> camera
"""
