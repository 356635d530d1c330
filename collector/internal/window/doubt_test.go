package window

import (
	"cmp"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"otel-evidence.example/collector/internal/contract"
	et "otel-evidence.example/collector/internal/evidencetest"
)

var (
	signingKey = ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	publicKey  = "ed25519:" + base64.StdEncoding.EncodeToString(signingKey.Public().(ed25519.PublicKey))
	// signedPolicy requires signatures, and no seals.
	signedPolicy = fmt.Sprintf(`[producers]
host = {keys = [%[1]q], stages = ["prompt", "decision"]}
server = {keys = [%[1]q], stages = ["tool"]}
witness = {keys = [%[1]q], stages = ["effect"]}`, publicKey)
	sealedPolicy = strings.ReplaceAll(signedPolicy, "]}", `], seals = "when_seen"}`)
)

func signed(events ...et.Attributes) (all []et.Attributes) {
	public, _ := contract.ParsePublicKey(publicKey)
	for position, span := range et.Spans(et.Traces(events...)) {
		signature := base64.StdEncoding.EncodeToString(ed25519.Sign(signingKey, contract.SignedBytes(span.Attributes())))
		all = append(all, events[position].With("evidence.signature", "ed25519:"+public.Name+":"+signature))
	}
	return all
}

// stored is a window that can be replaced by one made from its records.
type stored struct {
	*driven
	t       *testing.T
	records map[string]Record
}

func driveStored(t *testing.T, limits Limits, policyText string) *stored {
	s := &stored{drive(t, limits, policyText), t, map[string]Record{}}
	require.NoError(t, s.Restore(nil, s.lookUp, s.clock))
	return s
}

func (s *stored) lookUp(key string) ([]byte, error) { return s.records[key].Value, nil }

func (s *stored) restartAfter(pause int64) {
	for _, change := range s.Changes() {
		if s.records[change.Key] = change; change.Value == nil {
			delete(s.records, change.Key)
		}
	}
	s.clock += pause * second
	s.Window = New(s.policy, s.limits)
	require.NoError(s.t, s.Restore(slices.Collect(maps.Values(s.records)), s.lookUp, s.clock))
}

// pauseForHours sends the events of a run, and then so many others that its tombstones leave memory.
func (d *driven) pauseForHours(events ...et.Attributes) {
	d.send(2*3600, events...)
	for number, until := 0, d.forgotten.ids.Generation+4; d.forgotten.ids.Generation < until; number++ {
		d.send(1, et.Chain(fmt.Sprint("other", number), time.UnixMicro(d.clock))...)
	}
	d.send(2 * 3600)
}

func TestAResumedRunPassesOnlyWhereItsPastIsKnownToBeHarmless(t *testing.T) {
	ask := turn(0)[0].With("evidence.event.id", "ask").With("evidence.decision.outcome", "ask")
	keyed := func(events []et.Attributes, key string) []et.Attributes {
		return []et.Attributes{events[0], events[1], events[2].With("evidence.idempotency.key", key)}
	}
	used := []et.Attributes{ask, turn(0)[0].With("evidence.event.id", "first"), turn(0)[1].With("evidence.event.id", "use")}
	answer := func(d *driven) []et.Attributes { return append(d.turnAt(0), ask) }
	for name, c := range map[string]struct {
		before             []et.Attributes
		after              func(*driven) []et.Attributes
		withStore, without string
	}{
		"an open question":     {used[:1], answer, "pass", "pass"},
		"an answered question": {used, answer, "state_lost", "state_lost"},
		"a new key":            {keyed(turn(1), "1"), func(d *driven) []et.Attributes { return keyed(d.turnAt(0), "0") }, "pass", "pass"},
		"a used key":           {keyed(turn(1), "0"), func(d *driven) []et.Attributes { return keyed(d.turnAt(0), "0") }, "state_lost", "state_lost"},
		"a new turn":           {turn(1), func(d *driven) []et.Attributes { return d.turnAt(0) }, "pass", "pass"},
	} {
		t.Run(name, func(t *testing.T) {
			kept, unkept := driveStored(t, small, ""), drive(t, small, "")
			for _, d := range []*driven{kept.driven, unkept} {
				d.pauseForHours(append(slices.Clone(c.before), chain(0)[0])...)
			}
			kept.restartAfter(0)
			for _, d := range []*driven{kept.driven, unkept} {
				d.send(31, append(c.after(d), chain(0)[0])...)
			}
			assert.Equal(t, []string{c.withStore, c.without}, []string{kept.last["a0"], unkept.last["a0"]})
		})
	}
}

func TestALostPageOfTheArchiveIsStateLost(t *testing.T) {
	d := driveStored(t, small, "")
	d.pauseForHours(chain(0)[0])
	d.restartAfter(0)
	maps.DeleteFunc(d.records, func(key string, _ Record) bool { return IsLookedUp(key) })
	d.send(31, append(d.turnAt(0), chain(0)[0])...)
	assert.Equal(t, "state_lost", d.last["a0"])
}

// turnAt is a turn that happens at the window's time.
func (d *driven) turnAt(number int) (events []et.Attributes) {
	for _, event := range turn(number) {
		events = append(events, event.With("evidence.time", d.clock))
	}
	events[0] = events[0].With("evidence.decision.expires", d.clock+24*3600*second)
	return events
}

// outlastTombstones keeps the run of chain(0) in use while others push its tombstones out.
func (d *driven) outlastTombstones() {
	for number, until := 0, d.forgotten.ids.Generation+4; d.forgotten.ids.Generation < until; number++ {
		d.send(1, append(et.Chain(fmt.Sprint("other", number), time.UnixMicro(d.clock)), chain(0)[0])...)
	}
}

func TestALongRunDoesNotOutgrowItsForgedPrompt(t *testing.T) {
	d := drive(t, small, signedPolicy)
	forged := signed(chain(-1)[0])[0].With("evidence.run.id", "run-a0")
	d.send(0, signed(chain(0)[0])[0], forged)
	for number := range 60 {
		d.send(31, signed(turn(number)...)...)
	}
	assert.Zero(t, d.finish()["pass"])
}

func TestAReceiptUsedAgainDoesNotPassOnceItsTombstoneIsGone(t *testing.T) {
	for name, lose := range map[string]func(*stored){
		"evicted": func(d *stored) { d.note(d.EvictAll(d.clock)) },
		"trimmed": func(d *stored) {
			for number := 1; number < 100; number++ {
				d.send(1, d.turnAt(number)...)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			d := driveStored(t, small, "")
			first := d.turnAt(0)
			d.send(31, append(first, chain(0)[0])...)
			lose(d)
			d.outlastTombstones()
			d.restartAfter(0)
			again := d.turnAt(0)
			d.send(31, first[0], again[1].With("evidence.event.id", "tool-again"),
				again[2].With("evidence.event.id", "effect-again").With("evidence.parent.id", "tool-again"))
			assert.Equal(t, "state_lost", d.last["a0"])
		})
	}
}

func TestAClockThatIsAheadWithinTheSkewHidesNoLoss(t *testing.T) {
	d := drive(t, small, "")
	denied := et.Chain("a", start.Add(20*time.Second))
	denied[1] = denied[1].With("evidence.decision.outcome", "deny")
	d.send(0, denied...)
	d.EvictAll(d.clock)
	for number := 0; d.forgotten.ids.Generation < 2; number++ {
		d.send(0, chain(number)[0])
	}
	d.send(31, denied[:2]...)
	assert.Equal(t, "state_lost", d.last["a"])
}

func TestARunStaysInDoubtOfAContradictedPromptWhileItIsHeld(t *testing.T) {
	d := drive(t, small, "")
	d.send(1, chain(0)[0].With("evidence.source.origin", "retrieved"))
	d.EvictAll(d.clock)
	d.outlastTombstones()
	d.send(31, d.turnAt(0)...)
	assert.Equal(t, "state_lost", d.last["a0"])
}

func TestAToolSpanWhoseCoverLeftNoTombstoneIsNotMissingItsDecision(t *testing.T) {
	d := drive(t, small, "")
	events := chain(0)
	events[2] = events[2].With("evidence.call.id", "call-0")
	d.send(31, events...)
	d.send(0, foreign(0))
	// Runs that owe no verdict go first, so the span outlasts them.
	for number := 1; d.forgotten.ids.Generation < 3; number++ {
		d.send(0, chain(number)[0])
	}
	assert.Equal(t, map[string]int{"pass": 1}, d.finish())
}

func TestAfterARestartAnotherEventOfASignedRunCutsNoWaitShort(t *testing.T) {
	d := driveStored(t, small, signedPolicy)
	events := signed(chain(0)...)
	d.send(1, events[0], events[2], events[3])
	d.restartAfter(600)
	d.send(1, signed(turn(1)...)...)
	assert.Empty(t, d.last)
	d.send(31, events[1])
	assert.Equal(t, map[string]string{"a0": "pass", "a1": "pass"}, d.last)
}

func TestListingProducersKeepsASealedPassAndRejectsWhatIsUnsigned(t *testing.T) {
	d := driveStored(t, small, "")
	d.send(31, signed(append(chain(0), sealsOf(chain(0))...)...)...)
	d.send(1, chain(1)...)
	d.policy = drive(t, small, sealedPolicy).policy
	d.restartAfter(0)
	d.finish()
	assert.Equal(t, []string{"pass", "unsigned_evidence"}, []string{d.last["a0"], d.last["a1"]})
}

func TestAnEvictionSoonAfterARestartIsStateLost(t *testing.T) {
	d := driveStored(t, small, "")
	d.send(1, chain(0)[2:]...)
	d.restartAfter(600)
	d.note(d.EvictAll(d.clock))
	assert.Equal(t, map[string]string{"a0": "state_lost"}, d.last)
}

// conversation is a run of some turns, each of which may be unsafe in some way.
func conversation(random *rand.Rand, name string, at time.Time) (events []et.Attributes) {
	runID, promptID := "run-"+name, "prompt-"+name
	events = et.Chain(name, at)[:1]
	for number := range 1 + random.IntN(12) {
		id := fmt.Sprint(name, "-", number)
		own := et.Chain(id, at)
		own[0] = own[0].With("evidence.source.derived_from", promptID).With("evidence.source.origin", "agent_generated")
		again := func(event et.Attributes) et.Attributes {
			return event.With("evidence.event.id", fmt.Sprint(event["evidence.event.id"], "-again"))
		}
		switch random.IntN(14) {
		case 0:
			own[3] = own[3].With("evidence.targets", strings.Repeat("b", 32))
		case 1:
			own = append(own, again(own[3]))
		case 2:
			own = append(own, again(own[2]))
		case 3:
			own[0] = own[0].With("evidence.source.origin", "retrieved")
		case 4:
			own[1] = own[1].With("evidence.decision.outcome", "deny")
		case 5:
			own = append(own, own[2].With("evidence.principal", "bob"))
		case 6:
			own = slices.Delete(own, 1, 2)
		}
		if random.IntN(4) == 0 {
			promptID = "prompt-" + id
		}
		for _, event := range own {
			events = append(events, event.With("evidence.run.id", runID))
		}
	}
	return events
}

func sealsOf(events []et.Attributes) (seals []et.Attributes) {
	for _, component := range []string{"host", "server", "witness"} {
		var ids []string
		for _, event := range events {
			if event["evidence.component"] == component {
				ids = append(ids, event["evidence.event.id"].(string))
			}
		}
		seals = append(seals, events[0].With("evidence.stage", "seal").With("evidence.component", component).
			With("evidence.event.id", fmt.Sprint(component, "-", events[0]["evidence.run.id"])).
			With("evidence.seal.events", strings.Join(ids, ",")).With("evidence.seal.state", "closed"))
	}
	return seals
}

func TestASealedRunThatOutgrowsItsLimitLosesOnlyWhatWentBeforeItsSeal(t *testing.T) {
	d := drive(t, small, sealedPolicy)
	events := chain(0)[:1]
	for number := range 60 {
		events = append(events, turn(number)...)
		d.send(31, signed(append(turn(number), chain(0)[0])...)...)
	}
	d.send(31, signed(sealsOf(events)...)...)
	counts := d.finish()
	assert.Equal(t, 60, counts["state_lost"]+counts["pass"])
	assert.Equal(t, []string{"state_lost", "pass"}, []string{d.last["a0"], d.last["a59"]})
}

func TestATightWindowPassesAndConvictsNothingThatAnAmpleOneDoesNot(t *testing.T) {
	type arrival struct {
		second int
		event  et.Attributes
	}
	for seed := range uint64(12) {
		random, policyText := rand.New(rand.NewPCG(seed, 0)), ""
		if seed%4 == 0 {
			policyText = sealedPolicy
		}
		var arrivals []arrival
		for number := range 15 {
			began := random.IntN(200)
			events := conversation(random, fmt.Sprint("c", number), start.Add(time.Duration(began)*time.Second))
			if policyText != "" {
				events = signed(append(events, sealsOf(events)...)...)
			}
			for position, event := range events {
				arrivals = append(arrivals, arrival{began + position, event})
				if random.IntN(10) == 0 {
					arrivals[len(arrivals)-1].second += random.IntN(300)
				} else if random.IntN(10) == 0 {
					arrivals = append(arrivals, arrival{began + position + random.IntN(300), event})
				}
			}
		}
		slices.SortStableFunc(arrivals, func(a, b arrival) int { return cmp.Compare(a.second, b.second) })
		ample := drive(t, Limits{small.Wait, small.Retain, 64 << 20, 64 << 20}, policyText)
		tight := driveStored(t, Limits{small.Wait, small.Retain, 16 << 10 << random.IntN(3), 6 << 10 << random.IntN(2)}, policyText)
		ample.clock += int64(arrivals[0].second) * second
		tight.clock = ample.clock
		for position, next := range arrivals {
			pause := int64(arrivals[min(position+1, len(arrivals)-1)].second - next.second)
			ample.send(pause, next.event)
			if tight.send(pause, next.event); random.IntN(100) == 0 {
				tight.restartAfter(0)
			}
		}
		ample.finish()
		tight.finish()
		require.Zero(t, tight.size, "seed %d", seed)
		for action, rule := range ample.last {
			found := tight.last[action]
			isViolation := func(name string) bool {
				known, isRule := ample.policy.RuleNamed(name)
				return isRule && ample.policy.Rules[known].Level == contract.Violation
			}
			// A violation stays one when its rival comes after the loss.
			isAlarm := isViolation(found) && !isViolation(rule) && rule != "conflicting_evidence"
			isWrong := found == "" || found == "pass" && rule != "pass" || isAlarm
			assert.False(t, isWrong, "seed %d: %s is %s, and not %s", seed, action, found, rule)
		}
	}
}
