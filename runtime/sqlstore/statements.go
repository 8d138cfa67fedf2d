package sqlstore

import (
	"embed"
	"regexp"
	"strconv"
	"strings"
)

//go:embed statements/*.sql
var statementFiles embed.FS

// statements holds one dialect's SQL by the names in the files, which say what
// each statement takes and returns.
type statements map[string]*statement

func (s *Store) readStatements() statements {
	sections, all := readSections("common", string(s.dialect)), make(statements)
	for name := range sections {
		text := sections.expand(name)
		all[name] = &statement{dialect: s.dialect, pieces: parsePieces(text, s.qualify), insertID: strings.Contains(text, "LAST_INSERT_ID(")}
	}
	return all
}

// qualify puts the store's schema before each table's name, also where that is a string.
func (s *Store) qualify(text string) string {
	if s.schema == "" {
		return text
	}
	return tableName.ReplaceAllStringFunc(text, func(name string) string {
		if name[0] != '\'' {
			return s.schema + "." + name
		}
		return "E'" + strings.NewReplacer(`\`, `\\`, `'`, `''`).Replace(s.schema) + "." + name[1:]
	})
}

// sections maps names to SQL text.
type sections map[string]string

var (
	tableName   = regexp.MustCompile(`'?lockgen_\w+`)
	commentLine = regexp.MustCompile(`(?m)^--.*$`)
	reference   = regexp.MustCompile(`\{(\w+)(\+\d+)?\}`)
	parameter   = regexp.MustCompile(`\$\d+`)
)

// readSections reads the named files, of which the later ones prevail.
func readSections(files ...string) sections {
	all := make(sections)
	for _, file := range files {
		text, err := statementFiles.ReadFile("statements/" + file + ".sql")
		if err != nil {
			panic(err) // every dialect's file is embedded
		}
		for _, section := range strings.Split(string(text), "\n-- name: ")[1:] {
			name, body, _ := strings.Cut(section, "\n")
			body = commentLine.ReplaceAllString(body, "")
			all[strings.TrimSpace(name)] = strings.Join(strings.Fields(body), " ")
		}
	}
	return all
}

func (s sections) expand(name string) string {
	return reference.ReplaceAllStringFunc(s[name], func(ref string) string {
		parts := reference.FindStringSubmatch(ref)
		shift, _ := strconv.Atoi(parts[2]) // zero if there is none
		return parameter.ReplaceAllStringFunc(s.expand(parts[1]), func(p string) string {
			n, _ := strconv.Atoi(p[1:])
			return "$" + strconv.Itoa(n+shift)
		})
	})
}
