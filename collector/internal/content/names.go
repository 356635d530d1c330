package content

import (
	"strings"

	"otel-evidence.example/collector/internal/contract"
)

// names is a set of names and patterns. Every key of every span is looked up in one, so it is
// indexed by the first three bytes, which rule most keys out at once.
type names struct {
	buckets [1 << 10]*bucket
	// unindexed has what is shorter than that, or has a `*` so early.
	unindexed contract.Patterns
}

type bucket struct {
	// exact is by length, so that few names are ever compared.
	exact    [32][]string
	prefixes []string
	patterns contract.Patterns
}

const indexed = 3

func indexOf(name string) int {
	return (int(name[0])*961 + int(name[1])*31 + int(name[2])) & (1<<10 - 1)
}

func newNames(lists ...[]string) *names {
	n := &names{}
	for _, list := range lists {
		for _, source := range list {
			n.add(source)
		}
	}
	return n
}

func (n *names) add(source string) {
	head, tail, isPattern := strings.Cut(source, "*")
	if len(head) < indexed {
		n.unindexed = append(n.unindexed, contract.NewPattern(source))
		return
	}
	if n.buckets[indexOf(head)] == nil {
		n.buckets[indexOf(head)] = &bucket{}
	}
	switch b := n.buckets[indexOf(head)]; {
	case !isPattern:
		b.exact[len(source)%len(b.exact)] = append(b.exact[len(source)%len(b.exact)], source)
	case tail == "":
		b.prefixes = append(b.prefixes, head)
	default:
		b.patterns = append(b.patterns, contract.NewPattern(source))
	}
}

func (n *names) has(name string) bool {
	if len(name) >= indexed {
		if b := n.buckets[indexOf(name)]; b != nil && b.has(name) {
			return true
		}
	}
	return n.unindexed != nil && n.unindexed.Matches(name)
}

func (b *bucket) has(name string) bool {
	for _, prefix := range b.prefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	for _, exact := range b.exact[len(name)%len(b.exact)] {
		if name == exact {
			return true
		}
	}
	return b.patterns != nil && b.patterns.Matches(name)
}
