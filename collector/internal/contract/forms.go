package contract

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

const (
	maxIDLength      = 128
	digestLength     = 32
	maxDecimalDigits = 19
)

const (
	inID uint8 = 1 << iota
	inDigest
	inDecimal
	inPlainJSON
)

var characterClasses = func() (classes [256]uint8) {
	for class, members := range map[uint8]string{
		inID:      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._:-",
		inDigest:  "0123456789abcdef",
		inDecimal: "0123456789",
	} {
		for _, member := range []byte(members) {
			classes[member] |= class
		}
	}
	for member := ' '; member <= '~'; member++ {
		if member != '\\' {
			classes[member] |= inPlainJSON
		}
	}
	return classes
}()

func allIn(class uint8, text string) bool {
	for i := range len(text) {
		class &= characterClasses[text[i]]
	}
	return class != 0
}

func isID(text string) bool {
	return text != "" && len(text) <= maxIDLength && allIn(inID, text) && !isMaskWord(text)
}

func isMaskWord(text string) bool {
	return len(text) <= len("redacted") && slices.ContainsFunc(maskWords, func(word string) bool {
		return len(word) == len(text) && strings.EqualFold(text, word)
	})
}

var maskWords = []string{"redacted", "masked", "filtered", "scrubbed"}

// IsDigest reports whether the text has the form of a digest.
func IsDigest(text string) bool { return len(text) == digestLength && allIn(inDigest, text) }

func isText(text string) bool {
	if last := len(text) - 1; last > 1 && (text[0] == '[' && text[last] == ']' || text[0] == '<' && text[last] == '>') {
		if inner := text[1:last]; isMaskWord(inner) || strings.Trim(inner, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") == "" {
			return false
		}
	}
	return !isMaskWord(text) && strings.TrimLeft(text, "*") != "" && utf8.ValidString(text)
}

// scalar is as much of an attribute's value as a field can use.
type scalar struct {
	text   string
	number int64
	// A value that is neither is of no field's form. A whole double is a number.
	isText, isNumber bool
	// isRounded marks a double past 2^53, which may not be the integer that was meant.
	isRounded bool
}

func scalarOf(value pcommon.Value) scalar {
	switch value.Type() {
	case pcommon.ValueTypeStr:
		return scalar{text: value.Str(), isText: true}
	case pcommon.ValueTypeInt:
		return scalar{number: value.Int(), isNumber: value.Int() != math.MinInt64}
	case pcommon.ValueTypeDouble:
		double, size := value.Double(), math.Abs(value.Double())
		return scalar{number: int64(double), isNumber: double == math.Trunc(double) && size < 1<<63, isRounded: size > 1<<53}
	default:
		return scalar{}
	}
}

// readText returns the normal form of a field that is not a number.
func readText(field Field, raw scalar) (string, bool) {
	if !raw.isText {
		return "", false
	}
	switch text := raw.text; specs[field].form {
	case formEnum:
		return text, slices.Contains(specs[field].values, text)
	case formID:
		return text, isID(text)
	case formDigest:
		return text, IsDigest(text)
	case formText:
		return text, isText(text)
	case formIDs:
		return readList(text, isID)
	case formDigests:
		return readList(text, IsDigest)
	case formTexts:
		return readList(text, isText)
	default:
		return text, utf8.ValidString(text)
	}
}

func readList(text string, isItem func(string) bool) (string, bool) {
	if text == "" {
		return "", true
	}
	sorted, previous := true, ""
	for item := range strings.SplitSeq(text, ",") {
		if !isItem(item) {
			return "", false
		}
		sorted, previous = sorted && previous < item, item
	}
	if !sorted {
		text = sortedList(text)
	}
	return text, true
}

func sortedList(text string) string {
	items := strings.Split(text, ",")
	slices.Sort(items)
	return strings.Join(slices.Compact(items), ",")
}

// readNumber accepts an integer, a decimal string or a whole double, if it is not negative.
func readNumber(raw scalar) (int64, bool) {
	if raw.isText {
		return ParseNumber(raw.text)
	}
	return raw.number, raw.isNumber && raw.number >= 0
}

func readCustom(raw scalar) any {
	switch {
	case raw.isNumber && !raw.isRounded:
		return raw.number
	case isText(raw.text):
		return raw.text
	default:
		return nil
	}
}

// ParseNumber reads a decimal string as an integer field does.
func ParseNumber(text string) (int64, bool) {
	if len(text) > maxDecimalDigits || !allIn(inDecimal, text) {
		return 0, false
	}
	number, err := strconv.ParseInt(text, 10, 64)
	return number, err == nil
}

// Cut shortens text to at most length bytes, and splits no character.
func Cut(text string, length int) string {
	if len(text) <= length {
		return text
	}
	for length > 0 && !utf8.RuneStart(text[length]) {
		length--
	}
	return text[:length]
}
