"""The fault harness: it breaks the bridge during changes, and counts remote objects against records.

    make faults SEED=1 COUNT=200 ROLLOUTS=8

No verdict depends on timing. A fault is injected only while a request of each chosen change is held in front of the
AWS mock, and the count is taken only when every object has come to rest.
docs/reference/guarantees.md describes the run.
"""
