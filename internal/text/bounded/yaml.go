package bounded

import "errors"

// MaxValues is how many values a JSON or YAML file may hold: 60 for each of 200,000 machines.
const MaxValues = 12_000_000

// maxSiblings is well over two lines for each of 200,000 machines, since a list in brackets may give a line to each
// opening and closing brace. A caller counts the machines exactly once they are parsed.
const maxSiblings = 500_000

var (
	// ErrTooManyValues refuses a file with more than MaxValues.
	ErrTooManyValues = errors.New("it is over the limit of 12,000,000 values; split it, or leave out what muster does not read")
	// ErrLongList means that one list or mapping has far more than 200,000 entries.
	ErrLongList = errors.New("it has a list of over 200,000 entries")
)

// CheckYAML refuses YAML, or JSON, that is too large to parse. The libraries cannot be stopped half way, and take
// hundreds of bytes for each value, however short. So this estimates the counts by indentation and punctuation alone.
func CheckYAML[Text string | []byte](text Text) error {
	var outline outline
	for start := 0; start < len(text); {
		content := start
		for content < len(text) && text[content] == ' ' {
			content++
		}
		end := content
		for end < len(text) && text[end] != '\n' {
			end++
		}
		if end > content && text[content] != '#' {
			line := text[content:end]
			isSeparator := content == start && len(line) >= 3 && string(line[:3]) == "---"
			outline.addLine(content-start, isSeparator)
			addPunctuation(&outline, line)
		}
		start = end + 1

		switch {
		case outline.longest > maxSiblings:
			return ErrLongList
		case outline.values > MaxValues:
			return ErrTooManyValues
		}
	}
	return nil
}

// An outline has the counts of the text so far.
type outline struct {
	values  int
	longest int // the entries of the longest list or mapping
	// blocks are those that enclose the current line, outermost first.
	blocks []block
	// commas has a count for each bracket that is open in the current line.
	commas []int
}

// A block is a run of lines with the same indentation.
type block struct{ indent, lines int }

func (o *outline) addLine(indent int, startsDocument bool) {
	for len(o.blocks) > 0 && (startsDocument || o.blocks[len(o.blocks)-1].indent > indent) {
		o.blocks = o.blocks[:len(o.blocks)-1]
	}
	if len(o.blocks) == 0 || o.blocks[len(o.blocks)-1].indent < indent {
		o.blocks = append(o.blocks, block{indent: indent})
	}
	current := &o.blocks[len(o.blocks)-1]
	current.lines++
	o.longest = max(o.longest, current.lines)
}

// addPunctuation counts the values of one line, which has at least one.
func addPunctuation[Text string | []byte](o *outline, line Text) {
	o.commas = append(o.commas[:0], 0)
	values := 0
	for i := 0; i < len(line) && values <= MaxValues; i++ {
		last := len(o.commas) - 1
		switch c := line[i]; {
		case c == ',':
			values++
			o.commas[last]++
			o.longest = max(o.longest, o.commas[last])
		case c == '[' || c == '{':
			values++
			o.commas = append(o.commas, 0)
		case (c == ']' || c == '}') && last > 0:
			o.commas = o.commas[:last]
		case c == ' ' && i > 0 && line[i-1] == '-':
			values++
		}
	}
	o.values += max(1, values)
}
