package secret

type Token struct{ ID string }
