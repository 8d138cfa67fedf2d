package history

import (
	"encoding/binary"
	"io"
	"os"
)

var eventSize = int64(binary.Size(Event{}))

// A File is a history on disk. Nothing is buffered, so a killed process loses no
// event, and the order in the file is the order in which the writes arrived.
type File struct{ file *os.File }

// Open opens or creates a history.
func Open(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	return &File{file}, err
}

// Append adds an event.
func (f *File) Append(e Event) error { return binary.Write(f.file, binary.LittleEndian, &e) }

// From returns the events that follow the first n.
func (f *File) From(n int) ([]Event, error) {
	info, err := f.file.Stat()
	if err != nil {
		return nil, err
	}
	start := int64(n) * eventSize
	events := make([]Event, (info.Size()-start)/eventSize)
	return events, binary.Read(io.NewSectionReader(f.file, start, info.Size()), binary.LittleEndian, events)
}

// Close closes the file.
func (f *File) Close() error { return f.file.Close() }
