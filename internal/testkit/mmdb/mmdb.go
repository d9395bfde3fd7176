// Package mmdb writes MaxMind DB files for tests. See https://maxmind.github.io/MaxMind-DB/.
package mmdb

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"slices"
)

// Value is an encoded field.
type Value []byte

// control begins a value. Sizes up to 284 fit.
func control(kind, size int) Value {
	head, extra := byte(min(size, 29)), []byte{}
	if size >= 29 {
		extra = []byte{byte(size - 29)}
	}
	if kind > 7 {
		return append(Value{head, byte(kind - 7)}, extra...)
	}
	return append(Value{byte(kind<<5) | head}, extra...)
}

// Text encodes a string.
func Text(s string) Value { return append(control(2, len(s)), s...) }

// Number encodes a 32-bit number.
func Number(n uint32) Value { return binary.BigEndian.AppendUint32(control(6, 4), n) }

func short(n uint16) Value { return binary.BigEndian.AppendUint16(control(5, 2), n) }

// Map encodes fields by name.
func Map(fields map[string]Value) Value {
	encoded := control(7, len(fields))
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		encoded = slices.Concat(encoded, Text(name), fields[name])
	}
	return encoded
}

// Place encodes a record with both an autonomous system and a country, as MaxMind names them.
func Place(asn uint32, owner, country string) Value {
	return Map(map[string]Value{
		"autonomous_system_number":       Number(asn),
		"autonomous_system_organization": Text(owner),
		"country":                        Map(map[string]Value{"iso_code": Text(country)}),
	})
}

// branch leads to a node if it is positive, to the record at offset -branch-1 if it is negative, and else nowhere.
type branch int

// Write returns a database with a record for each prefix. The prefixes must not overlap.
func Write(records map[string]Value) []byte {
	nodes := make([][2]branch, 1)
	var data []byte
	offsets := map[string]int{}
	for _, text := range slices.Sorted(maps.Keys(records)) {
		record := records[text]
		if _, isWritten := offsets[string(record)]; !isWritten {
			offsets[string(record)] = len(data)
			data = append(data, record...)
		}
		nodes = insert(nodes, netip.MustParsePrefix(text), branch(-offsets[string(record)]-1))
	}

	const separator = 16
	var file []byte
	for _, node := range nodes {
		for _, b := range node {
			pointer := int(b)
			if b == 0 {
				pointer = len(nodes)
			} else if b < 0 {
				pointer = len(nodes) + separator - int(b) - 1
			}
			file = binary.BigEndian.AppendUint32(file, uint32(pointer))
		}
	}
	return slices.Concat(file, make([]byte, separator), data, []byte("\xab\xcd\xefMaxMind.com"), Map(map[string]Value{
		"binary_format_major_version": short(2),
		"binary_format_minor_version": short(0),
		"build_epoch":                 binary.BigEndian.AppendUint64(control(9, 8), 1_767_225_600),
		"database_type":               Text("test"),
		"ip_version":                  short(6),
		"node_count":                  Number(uint32(len(nodes))),
		"record_size":                 short(32),
	}))
}

func insert(nodes [][2]branch, prefix netip.Prefix, record branch) [][2]branch {
	addr, bits := prefix.Addr().As16(), prefix.Bits()
	if prefix.Addr().Is4() { // it lives in ::/96
		addr[10], addr[11] = 0, 0
		bits += 96
	}
	side := func(depth int) byte { return addr[depth/8] >> (7 - depth%8) & 1 }
	var at branch
	for depth := range bits - 1 {
		if nodes[at][side(depth)] == 0 {
			nodes[at][side(depth)] = branch(len(nodes))
			nodes = append(nodes, [2]branch{})
		}
		at = nodes[at][side(depth)]
	}
	nodes[at][side(bits-1)] = record
	return nodes
}
