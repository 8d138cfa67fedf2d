package refused
