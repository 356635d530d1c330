package policy

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"time"
)

// Classes says what a run is worth keeping for, from the least to the most.
var Classes = []string{"routine", "privileged", "violation"}

var (
	durationPart = regexp.MustCompile(`([0-9]{1,9}(?:\.[0-9]{1,9})?)([smhdw])`)
	unitSeconds  = map[string]float64{"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
)

// ParseDuration reads a length of time as `serve` spells it: 90, 90s, 1h30m or 7d.
func ParseDuration(text string) (time.Duration, bool) {
	if durationPart.FindString(text+"s") == text+"s" {
		text += "s"
	}
	if text == "" || durationPart.ReplaceAllString(text, "") != "" {
		return 0, false
	}
	var seconds float64
	for _, part := range durationPart.FindAllStringSubmatch(text, -1) {
		number, _ := strconv.ParseFloat(part[1], 64)
		seconds += float64(number * unitSeconds[part[2]])
	}
	return time.Duration(math.RoundToEven(min(seconds, 100*365*86400) * 1e9)), true
}

func (p *Policy) setLifetimes(file *document) error {
	p.Lifetimes = map[string]time.Duration{}
	for name, text := range file.Retention {
		if err := checkChoice("retention", name, Classes...); err != nil {
			return err
		}
		if p.Lifetimes[name], _ = ParseDuration(text); p.Lifetimes[name] == 0 {
			return fmt.Errorf(`retention.%s: must be a length of time, such as "36h" or "180d"`, name)
		}
	}
	var lower string
	for _, name := range Classes {
		if lifetime, isGiven := p.Lifetimes[name]; isGiven {
			if lifetime < p.Lifetimes[lower] {
				return fmt.Errorf("retention.%s: must not be shorter than %s", name, lower)
			}
			lower = name
		}
	}
	return nil
}
