package live

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/consumer/consumertest"
	"go.opentelemetry.io/collector/pdata/ptrace"

	et "otel-evidence.example/collector/internal/evidencetest"
	"otel-evidence.example/collector/internal/window"
)

type running struct {
	*Validator
	t        *testing.T
	sink     consumertest.TracesSink
	refusing atomic.Bool
}

func unstarted(t *testing.T, wait time.Duration, store *et.Storage) *running {
	config := NewDefaultConfig()
	if config.Wait, config.Retain = wait, longestTime; store != nil {
		config.Storage = &et.StorageID
	}
	r := &running{t: t}
	owner := Owner{component.KindProcessor, component.MustNewID("evidence"), componenttest.NewNopTelemetrySettings()}
	validator, err := NewValidator(config, owner, func(ctx context.Context, traces ptrace.Traces) error {
		if r.refusing.Load() {
			return errors.New("the queue is full")
		}
		return r.sink.ConsumeTraces(ctx, traces)
	})
	require.NoError(t, err)
	r.Validator = validator
	t.Cleanup(func() { assert.NoError(t, r.Shutdown(context.Background())) })
	return r
}

func start(t *testing.T, wait time.Duration, store *et.Storage) *running {
	r := unstarted(t, wait, store)
	require.NoError(t, r.Start(t.Context(), store))
	return r
}

func (r *running) send(spans ...et.Attributes) {
	require.NoError(r.t, r.Judge(r.t.Context(), et.Traces(spans...)))
}

func (r *running) await(action, rule string) []string {
	r.t.Helper()
	return et.AwaitVerdict(r.t, r.sink.AllTraces, action, rule)
}

const (
	soon  = 10 * time.Millisecond
	never = time.Hour
)

func TestAProvenViolationGoesOutWithoutAWait(t *testing.T) {
	r := start(t, never, nil)
	r.send(et.Violation("a", time.Now())...)
	r.await("a", "target_mismatch")
}

func TestALateDecisionCorrectsTheVerdict(t *testing.T) {
	r := start(t, soon, et.NewStorage(nil))
	chain := et.Chain("a", time.Now())
	r.send(chain[0], chain[2], chain[3])
	r.await("a", "missing_decision")
	r.send(chain[1])
	assert.Equal(t, []string{"missing_decision", "pass"}, r.await("a", "pass"))
}

func TestARestartWithoutStorageIsStateLost(t *testing.T) {
	before := start(t, never, nil)
	chain := et.Chain("a", time.Now())
	before.send(chain[:2]...)
	require.NoError(t, before.Shutdown(t.Context()))
	before.await("a", "state_lost")

	after := start(t, soon, nil)
	after.send(chain[2:]...)
	assert.Equal(t, []string{"state_lost"}, after.await("a", "state_lost"))
}

func TestAShutdownWithStorageLosesNothingAndRepeatsRecentVerdicts(t *testing.T) {
	store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
	before := start(t, never, store)
	before.send(append(et.Violation("b", time.Now()), chain[:2]...)...)
	require.NoError(t, before.Shutdown(t.Context()))
	assert.Equal(t, map[string][]string{"b": {"target_mismatch"}}, et.Verdicts(before.sink.AllTraces()))

	after := start(t, soon, store)
	after.send(chain[2:]...)
	after.await("a", "pass")
	assert.Equal(t, map[string][]string{"a": {"pass"}, "b": {"target_mismatch"}}, et.Verdicts(after.sink.AllTraces()))
	assert.Equal(t, before.sink.AllTraces()[0], after.sink.AllTraces()[0])
	contexts := after.sink.Contexts()
	assert.Equal(t, []bool{true, false}, []bool{IsRepeat(contexts[0]), IsRepeat(contexts[1])})
}

func TestACrashKeepsWhatWasAcknowledgedAndRepeatsRecentVerdicts(t *testing.T) {
	store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
	start(t, never, store).send(append(et.Violation("b", time.Now()), chain[:2]...)...)

	after := start(t, soon, et.NewStorage(store.Records()))
	after.send(chain[2:]...)
	after.await("a", "pass")
	after.await("b", "target_mismatch")
}

func TestEvidenceIsRefusedWhileItCannotBeStored(t *testing.T) {
	store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
	before := start(t, never, store)
	store.Fail(errors.New("the disk is full"))
	require.ErrorContains(t, before.Judge(t.Context(), et.Traces(chain[:2]...)), "the disk is full")
	require.Error(t, before.Judge(t.Context(), et.Traces(chain[2])))
	before.send(et.Attributes{"http.route": "/"})
	store.Fail(nil)
	before.send(chain[2:]...)

	start(t, soon, et.NewStorage(store.Records())).await("a", "pass")
}

func TestADamagedRecordIsStateLost(t *testing.T) {
	store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
	start(t, never, store).send(chain[:2]...)
	records := store.Records()
	for key, value := range records {
		if strings.HasPrefix(key, "dossier/") {
			records[key] = value[:len(value)-3]
		}
	}
	after := start(t, soon, et.NewStorage(records))
	after.send(chain[2:]...)
	assert.Equal(t, []string{"state_lost"}, after.await("a", "state_lost"))
}

func TestAStoreOfAnotherFormatIsRefusedAndLeftAlone(t *testing.T) {
	records := map[string][]byte{headerKey: []byte(`{"format":3}`)}
	store := et.NewStorage(records)
	r := unstarted(t, soon, store)
	require.ErrorContains(t, r.Start(t.Context(), store), "has format 3")
	require.NoError(t, r.Shutdown(t.Context()))
	assert.Equal(t, records, store.Records())
}

func TestAnUnknownStorageIsRefused(t *testing.T) {
	r := unstarted(t, soon, et.NewStorage(nil))
	require.ErrorContains(t, r.Start(t.Context(), componenttest.NewNopHost()), "memory is not a storage extension")
}

// Each sample holds a prompt and a decision of action a, and a conviction of b. That of format 2 also
// has a tally that lists a lost run. A sample is never written again.
func TestAStoreOfEachFormatStillOpens(t *testing.T) {
	for format, wanted := range map[int][]string{1: {"a pass"}, 2: {"a pass", "run-c quarantine"}} {
		sample, err := os.ReadFile(fmt.Sprintf("testdata/store-format-%d.json", format))
		require.NoError(t, err)
		var records map[string][]byte
		require.NoError(t, json.Unmarshal(sample, &records))
		now := time.UnixMicro(1_798_200_419_534_560)
		// The first start rewrites it in this release's layout.
		kept := et.NewStorage(records)
		require.NoError(t, unstarted(t, soon, kept).restore(t.Context(), kept))
		saved, err := (&store{client: kept}).load(t.Context())
		require.NoError(t, err)
		r := unstarted(t, soon, nil)
		require.NoError(t, r.window.Restore(saved.records, nil, now.UnixMicro()))

		var results []string
		Read(et.Traces(et.Chain("a", sampleTime)[2:]...), r.policy, func(batch window.Batch) {
			at := r.window.Now()
			for _, verdict := range append(r.window.Add(batch, at), r.window.Advance(at+1_000_000)...) {
				results = append(results, verdict.ActionID+" "+verdict.Result())
			}
		})
		assert.ElementsMatch(t, wanted, results, "format %d", format)
	}
}

var sampleTime = time.UnixMicro(1_790_000_000_000_000)

func TestRefusedVerdictsAreOfferedAgainAndPushBack(t *testing.T) {
	r := unstarted(t, soon, nil)
	r.refusing.Store(true)
	r.config.MaxBytes = minBytes
	require.NoError(t, r.Start(t.Context(), nil))
	var err error
	sent := 0
	for ; err == nil && sent < 2*minOutboxLength; sent++ {
		chain := et.Chain(strconv.Itoa(sent), time.Now())
		err = r.Judge(t.Context(), et.Traces(chain[1], chain[2].With("evidence.principal", "bob")))
	}
	require.ErrorIs(t, err, errBacklog)
	r.refusing.Store(false)
	r.await(strconv.Itoa(sent-2), "principal_mismatch")
	assert.Len(t, et.Verdicts(r.sink.AllTraces()), sent-1)
}

func fromKafka(ctx context.Context, partition, offset int) context.Context {
	metadata := client.NewMetadata(map[string][]string{
		"kafka.topic": {"evidence"}, "kafka.partition": {strconv.Itoa(partition)}, "kafka.offset": {strconv.Itoa(offset)},
	})
	return client.NewContext(ctx, client.Info{Metadata: metadata})
}

func (r *running) sendFromKafka(partition, offset int, spans ...et.Attributes) {
	require.NoError(r.t, r.Judge(fromKafka(r.t.Context(), partition, offset), et.Traces(spans...)))
}

func TestAPartitionTakenOverMidwayIsStateLost(t *testing.T) {
	earlier := time.Now()
	r := start(t, soon, nil)
	r.sendFromKafka(0, 0, et.Chain("from-the-start", earlier)...)
	r.sendFromKafka(1, 7, et.Chain("half", earlier)[2:]...)
	r.sendFromKafka(1, 8, et.Chain("seemingly-whole", earlier)...)
	r.sendFromKafka(1, 9, et.Chain("later", earlier.Add(time.Hour))...)
	r.sendFromKafka(0, 1, et.Chain("unapproved", earlier)[2:]...)
	r.sendFromKafka(0, 5, et.Chain("after-a-jump", earlier)...)
	for action, rule := range map[string]string{
		"from-the-start": "pass", "half": "state_lost", "seemingly-whole": "state_lost", "later": "pass",
		"unapproved": "missing_decision", "after-a-jump": "state_lost",
	} {
		assert.Equal(t, []string{rule}, r.await(action, rule))
	}
}

func TestOffsetsSurviveARestartWithStorage(t *testing.T) {
	store, chain := et.NewStorage(nil), et.Chain("a", time.Now())
	start(t, never, store).sendFromKafka(0, 0, chain[:2]...)
	after := start(t, soon, et.NewStorage(store.Records()))
	after.sendFromKafka(0, 1, chain[2:]...)
	after.await("a", "pass")
}

func TestSendersMayRunAtOnce(t *testing.T) {
	const actions = 100
	r, now := start(t, soon, et.NewStorage(nil)), time.Now()
	var senders sync.WaitGroup
	for stage := range 4 {
		senders.Go(func() {
			for number := range actions {
				assert.NoError(t, r.Judge(t.Context(), et.Traces(et.Chain(fmt.Sprint(number), now)[stage])))
			}
		})
	}
	senders.Wait()
	for number := range actions {
		r.await(fmt.Sprint(number), "pass")
	}
}

func TestNoVerdictComesDueOnAPartOfARequest(t *testing.T) {
	r := start(t, soon, nil)
	var spans []et.Attributes
	for number := range batchLength / 4 {
		spans = append(spans, et.Chain(strconv.Itoa(number), time.Now())...)
	}
	// The first batch ends before the last action's effect.
	spans = append(et.Chain("unused", time.Now())[:1], spans...)
	shown := 0
	require.NoError(t, r.ShowAndJudge(t.Context(), et.Traces(spans...), func(Found) {
		if shown++; shown == len(spans) {
			time.Sleep(10 * soon)
		}
	}))
	assert.Equal(t, []string{"pass"}, r.await(strconv.Itoa(batchLength/4-1), "pass"))
}
