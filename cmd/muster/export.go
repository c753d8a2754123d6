package main

import (
	"bytes"
	"context"
	"encoding/json"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/muster-ccm/muster/internal/importer"
)

const (
	formatCSV   format = "csv"
	formatLines format = "jsonl"
)

func exportCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Write records in a form that import takes back",
		Long: `Write records in a form that import takes back.

It has no history or tokens: for those, use backup.`,
		Example: "  muster export --cluster prod -o csv > prod.csv",
		Args:    arguments(0, 0),
	}
	f := filters{}
	f.addFlags(cmd.Flags())
	addOutputFlag(cmd.Flags(), formatYAML, formatJSON, formatLines, formatCSV)

	return clientCommand(cmd, func(ctx context.Context, s *session, _ []string) error {
		all, err := s.list(ctx, f)
		if err != nil {
			return err
		}
		for _, in := range all { // so that two exports differ only where the machines do
			in.Etag, in.Power, in.CreateTime, in.UpdateTime, in.RetireTime = "", nil, nil, nil, nil
		}
		switch s.format {
		case formatCSV:
			return importer.WriteCSV(s.out, all)
		case formatLines:
			var lines bytes.Buffer
			for _, in := range all {
				data, err := protojson.Marshal(in)
				if err == nil {
					err = json.Compact(&lines, data)
				}
				if err != nil {
					return err
				}
				lines.WriteByte('\n')
			}
			_, err = lines.WriteTo(s.out)
			return err
		default:
			return s.instances(all, false)
		}
	})
}
