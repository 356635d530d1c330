package contract

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const receipt = `{"custom.n":7,"event.id":"d","principal":"ann","sources":"q,p","stage":"decision","time":12}`

func FuzzTheQuickReaderOfReceiptsAgreesWithTheGeneralOne(f *testing.F) {
	for _, seed := range []string{
		receipt, receipt + "}", receipt[:len(receipt)-1], `{}`, `{"stage":"decision",}`, `{"stage":"decision","time":01}`,
		`{"stage":"decision","time":1.0}`, `{"stage":"decision","time":99999999999999999999}`, `{"stage":"tool","stage":"decision"}`,
		`{"stage":"decision","principal":"a\"b"}`, `{"stage":"decision","x":"\ud800"}`, `{"stage":"decision","time":}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var quick, general Event
		attributes, _ := ReceiptAttributes(text)
		require.Equal(t, general.Read(attributes), quick.ReadReceipt(text))
		assert.Equal(t, general, quick)
	})
}

func TestAnEventUnpacksAsItWasAndACutOneIsRefused(t *testing.T) {
	var base, event, unpacked Event
	require.True(t, base.ReadReceipt(`{"event.id":"t","principal":"ann","stage":"tool"}`))
	require.True(t, event.ReadReceipt(receipt))
	event.TraceID[0], event.Arrived, event.Marks = 1, 2, Repeated
	packed := event.Pack(nil, &base)

	rest, err := unpacked.Unpack(packed, &base)
	require.NoError(t, err)
	assert.Empty(t, rest)
	assert.Equal(t, event, unpacked)
	for length := range packed {
		_, err := unpacked.Unpack(packed[:length], &base)
		assert.ErrorIs(t, err, ErrDamaged)
	}
}

func TestAnEventOfAnotherLayoutIsReadByName(t *testing.T) {
	var tool, decision, unpacked, carried Event
	require.True(t, tool.ReadReceipt(`{"event.id":"t","principal":"ann","operation":"pay","stage":"tool"}`))
	require.True(t, decision.ReadReceipt(receipt))
	tool.Carry(&decision)
	own, other := LayoutOf(BuiltinRules[:]), LayoutOf(BuiltinRules[:])
	other.Fields[Principal], other.Fields[Operation] = other.Fields[Operation], other.Fields[Principal]

	_, err := NewTranslation(other, own).Unpack(&unpacked, tool.Pack(nil, nil), nil)
	require.NoError(t, err)
	require.True(t, unpacked.CarriedDecision(&carried))
	assert.Equal(t, []string{"pay", "ann", "ann"}, []string{unpacked.Text(Principal), unpacked.Text(Operation), carried.Text(Operation)})

	other.Fields = slices.Repeat([]string{"unknown"}, len(own.Fields))
	_, err = NewTranslation(other, own).Unpack(&unpacked, tool.Pack(nil, nil), nil)
	assert.ErrorIs(t, err, ErrDamaged)
}
