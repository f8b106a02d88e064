"""Works out what picking needs to know of an arm, from its model."""
