"""The default engine, `mslbp`, and the stages that only it uses."""
