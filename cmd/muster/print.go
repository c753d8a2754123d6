package main

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/yaml"

	musterv1 "github.com/muster-ccm/muster/proto/muster/v1"
)

// A format is the value of -o.
type format string

const (
	formatTable format = "table"
	formatWide  format = "wide"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

// outputFlag is -o. The first of its choices is the default.
type outputFlag struct {
	value   format
	choices []format
}

func addOutputFlag(flags *pflag.FlagSet, choices ...format) {
	f := &outputFlag{choices[0], choices}
	flags.VarP(f, "output", "o", f.list())
}

func (f *outputFlag) String() string { return string(f.value) }
func (f *outputFlag) Type() string   { return "format" }

func (f *outputFlag) Set(value string) error {
	if f.value = format(value); !slices.Contains(f.choices, f.value) {
		return errors.New("use " + f.list())
	}
	return nil
}

func (f *outputFlag) list() (text string) {
	last := len(f.choices) - 1
	for _, choice := range f.choices[:last] {
		text += string(choice) + ", "
	}
	return strings.TrimSuffix(text, ", ") + " or " + string(f.choices[last])
}

// A printer writes results to out, and everything else to notes.
type printer struct {
	out, notes io.Writer
	format     format
}

func (p printer) forPrograms() bool { return p.format == formatJSON || p.format == formatYAML }

// message prints JSON with every field, as the REST API does, or YAML with those that are set.
func (p printer) message(m proto.Message) error {
	data, err := protojson.MarshalOptions{EmitUnpopulated: p.format == formatJSON}.Marshal(m)
	if err != nil {
		return err
	}
	return p.document(data)
}

func (p printer) document(compactJSON []byte) error {
	var text bytes.Buffer
	if p.format == formatYAML {
		data, err := yaml.JSONToYAML(compactJSON)
		if err != nil {
			return err
		}
		text.Write(data)
	} else if err := json.Indent(&text, append(compactJSON, '\n'), "", "  "); err != nil {
		return err
	}
	_, err := text.WriteTo(p.out)
	return err
}

// table prints rows as kubectl does.
func (p printer) table(rows [][]string) error {
	buffered := bufio.NewWriter(p.out) // tabwriter writes cell by cell
	w := tabwriter.NewWriter(buffered, 6, 4, 3, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(cell, "<none>")
		}
		fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	return errors.Join(w.Flush(), buffered.Flush())
}

// instances prints records. A program gets a bare record only if one was asked
// for by name, so that the shape never depends on what a filter matches.
func (p printer) instances(all []*musterv1.Instance, single bool) error {
	switch {
	case p.forPrograms() && single && len(all) == 1:
		return p.message(all[0])
	case p.format == formatYAML && len(all) == 0:
		return p.document([]byte(`{"instances": []}`))
	case p.forPrograms():
		return p.message(&musterv1.ListInstancesResponse{Instances: all, TotalSize: int32(len(all))})
	case len(all) == 0:
		return nil
	}
	rows := [][]string{{"NAME", "STATE", "CLUSTER", "ZONE", "INTERNAL-IP", "POWER", "AGE"}}
	if p.format == formatWide {
		rows[0] = append(rows[0], "ID", "REGION", "RACK", "TYPE", "EXTERNAL-IP", "PROVIDER-ID")
	}
	for _, in := range all {
		row := []string{in.Name, title(in.State), in.Cluster, in.Zone, addressesOf(in, "InternalIP"), powerOf(in), age(in.CreateTime.AsTime())}
		if p.format == formatWide {
			row = append(row, in.Id, in.Region, in.Rack, in.InstanceType, addressesOf(in, "ExternalIP"), in.ProviderId)
		}
		rows = append(rows, row)
	}
	return p.table(rows)
}

// title spells an enum as kubectl would: OTHER_CLUSTER is OtherCluster.
func title(enum fmt.Stringer) string {
	var words []string
	for word := range strings.SplitSeq(enum.String(), "_") {
		words = append(words, word[:1]+strings.ToLower(word[1:]))
	}
	return strings.Join(words, "")
}

func age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

func powerOf(in *musterv1.Instance) string {
	return title(cmp.Or(in.Power.GetState(), musterv1.Power_UNKNOWN))
}

func addressesOf(in *musterv1.Instance, kind string) string {
	var addresses []string
	for _, a := range in.Addresses {
		if a.Type == kind {
			addresses = append(addresses, a.Address)
		}
	}
	return strings.Join(addresses, ",")
}
