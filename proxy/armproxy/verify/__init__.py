"""`armproxy verify`: tests what the rules assume about Azure on a real tenant."""
