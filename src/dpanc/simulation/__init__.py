"""Sources, corpora, scenes and rooms: the sound with control off."""
