"""Compare a survey with those before it.

aligned imagery -> evidence (the change network) -> decide -> identity -> ledger and rows

Only `evidence`, `patch_evidence`, `pairs` and `slip` read pixels.
The rest are pure functions of tables.
"""
