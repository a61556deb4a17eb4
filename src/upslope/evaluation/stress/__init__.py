"""`upslope stress`: how controllers fare as the plant moves away from the nominal case."""
