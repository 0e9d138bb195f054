"""The constants of detection. The baselines have their own. docs/alerts.md explains the rule."""

LONE_READING_EVIDENCE = 16  # times `evidence_mib`, for one reading to be enough
SAMPLED_READINGS = 10  # that saw suspect bytes, for an estimate of them to be believed
DEVIATIONS = 24  # by which a source's copies may run ahead, in all, of one deviation a reading
STAND_IN_SHARE = 0.25  # of the fast bytes that have gone, for others to stand in for them
COMPRESSED_SHARE = 0.05  # the same, where no call read what they were made from

IMPROVEMENT = 5  # readings times the square of the gain: by Hoeffding, chance has e^-10 of it
PROBATION_READINGS = 600  # with fast bytes, until a deployment is no longer new
VOUCHING_READINGS = 10  # before `verify` says good
