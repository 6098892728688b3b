"""Co-registration: bring a survey into the frame of the surveys before it.

`locating` finds roughly where the survey lies, `correspondence` matches its ground block by block,
and `alignment` fits a smooth displacement field to those matches.
"""
