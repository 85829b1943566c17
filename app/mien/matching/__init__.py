"""From templates to a decision: distances, top-k search, threshold calibration and the match rule. No I/O."""
