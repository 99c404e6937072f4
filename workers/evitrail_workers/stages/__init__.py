"""One file per stage: an envelope in, an envelope out. No stage knows about Redis."""
