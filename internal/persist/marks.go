package persist

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/bits"
	"os"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
)

// marks is a Bloom filter, in a file beside the dump, of the dump's keys that
// have since been replaced or removed. The file is mapped and shared, so a mark
// costs no system call, and the page cache keeps it when the process is killed.
// A false positive only drops an entry.
//
// The file is a header, the filter's words, and the id of the dump that the marks
// belong to. The id is shorter than a word, so marks that have none, as those of
// earlier releases, are read in the same way. The header has that dump's size and
// time. It also names the boot, since the page cache does not outlive the machine.
type marks struct {
	file *os.File
	mem  []byte
}

// A dumpID is a hash of the id in a dump. It is zero if there is none.
type dumpID [7]byte

func hashID(id string) dumpID {
	hash := xxh3.HashString128(id).Bytes()
	return dumpID(hash[:])
}

const (
	atDumpSize  = 0
	atDumpTime  = 8
	atBoot      = 16
	marksHeader = 24
)

// MarksMemory is the size of the largest marks file for a cache of so many
// entries. Ten bits each give 2% false positives when nearly all are marked.
func MarksMemory(entries int) int { return 16<<10 + entries*10/64*8 + len(dumpID{}) }

func createMarks(path string, size int) (*marks, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	// Written out, not sparse: on a full disk, a mark in a hole would be SIGBUS.
	zeros := make([]byte, 16<<10)
	for left := size; left > 0 && err == nil; left -= len(zeros) {
		_, err = file.Write(zeros[:min(left, len(zeros))])
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return mapMarks(file, size)
}

// openMarks returns the marks at path, or nil if there are none that were bound to a dump.
func openMarks(path string) (*marks, error) {
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil || size < marksHeader+8 {
		return nil, errors.Join(err, file.Close())
	}
	m, err := mapMarks(file, int(size))
	if err == nil && m.word(atDumpSize) == 0 {
		m.close()
		return nil, nil
	}
	return m, err
}

func mapMarks(file *os.File, size int) (*marks, error) {
	mem, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("map %s: %w", file.Name(), err), file.Close())
	}
	return &marks{file: file, mem: mem}, nil
}

// bind ties the marks to a dump, durably: without them, a dump that outlived a
// power cut would pass for one that was copied in.
func (m *marks) bind(dump fs.FileInfo, id dumpID, boot uint64) error {
	copy(m.trailer(), id[:])
	m.setWord(atBoot, boot)
	m.setWord(atDumpTime, uint64(dump.ModTime().UnixNano()))
	m.setWord(atDumpSize, uint64(dump.Size())) // last, since it says that the marks are bound
	return errors.Join(unix.Msync(m.mem, unix.MS_SYNC), m.file.Sync())
}

// matchFile reports whether there are marks, and they were bound to this very file.
func (m *marks) matchFile(dump fs.FileInfo) bool {
	return m != nil && m.word(atDumpSize) == uint64(dump.Size()) && m.word(atDumpTime) == uint64(dump.ModTime().UnixNano())
}

// matchID reports whether there are marks, and they were bound to a dump with this id.
// A damaged dump may have lost its id, and then matches any that has one.
func (m *marks) matchID(id dumpID, damaged bool) bool {
	var own, none dumpID
	if m != nil {
		copy(own[:], m.trailer())
	}
	return own != none && (own == id || damaged && id == none)
}

func (m *marks) trailer() []byte { return m.mem[len(m.mem)&^7:] }

func (m *marks) add(key string) {
	at, mask := m.place(key)
	m.setWord(at, m.word(at)|mask)
}

// has reports whether there are marks, and key is among them.
func (m *marks) has(key string) bool {
	if m == nil {
		return false
	}
	at, mask := m.place(key)
	return m.word(at)&mask == mask
}

// place gives a key four bits of one word.
func (m *marks) place(key string) (at int, mask uint64) {
	hash := xxh3.HashString(key)
	word, _ := bits.Mul64(hash, uint64(len(m.mem)-marksHeader)/8)
	return marksHeader + 8*int(word), 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63)
}

func (m *marks) word(at int) uint64       { return binary.LittleEndian.Uint64(m.mem[at:]) }
func (m *marks) setWord(at int, v uint64) { binary.LittleEndian.PutUint64(m.mem[at:], v) }

// close lets go of the marks, if there are any. The file stays.
func (m *marks) close() {
	if m != nil {
		_ = unix.Munmap(m.mem) // a shared mapping has nothing left to write
		_ = m.file.Close()
	}
}
