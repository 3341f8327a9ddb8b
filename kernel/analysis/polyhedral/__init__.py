"""A whole nest as integer sets: the instances of each statement, and the dependences between them."""
