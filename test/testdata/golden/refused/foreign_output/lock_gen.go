package refused

// Somebody wrote this by hand.
