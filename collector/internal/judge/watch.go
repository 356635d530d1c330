package judge

// watched reports whether a witness, apart from these components, watched a kind of target from one
// time to another. Only a tally can show that, and this validator reads none.
func (c *chain) watched(string, int64, int64, []string) bool { return false }
