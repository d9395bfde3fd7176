// Package persist keeps things that must outlast a request: downloads, watched
// files, saved state, and values that pass from one configuration to the next.
//
// A [Copy] is the last good edition of a file or a URL, parsed. An [Updater]
// keeps copies current: it rereads files, downloads with conditional requests,
// pauses after failures, and stores what it downloads. A [Flight] is one such
// fetch, which runs once however many requests need it. A [Watcher] notices that
// a file has changed.
//
// A [StateFile] is a versioned JSON document in Caddy's storage. One that cannot
// be read is set aside, never destroyed. Storage may hang, so a [Keeper] does the
// reading and writing in the background.
//
// A [Pool] carries values across reloads. Each configuration takes a [Generation],
// and asks for its values by key. A key holds the settings that shape its value, so
// a configuration with the same settings gets the same value. Once it is running,
// it drops what only earlier ones asked for. One that fails to load drops nothing.
//
// Text is UTF-8, unless a byte order mark says that it is UTF-16. Bytes that are
// not valid UTF-8 pass through unchanged, because logs hold what clients sent.
package persist
