"""Turn crack probability into lines, and measure them.

`ridges` thins each patch's probability to pixels, `assemble` joins a whole survey's pixels into
cracks, and `measures` gives each crack its length and width. `tables` declares what they pass on.
"""
