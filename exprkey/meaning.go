package exprkey

import (
	"cmp"
	"go/constant"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// CheckMeaning returns an [*Error] for a key that is well typed, but is probably a
// mistake. e must come from [Expr.AsKey] or [Expr.AsText]. parameters are those of the
// function that has the key.
func (e *Expr) CheckMeaning(parameters []*types.Var) error {
	var unused []string
	for _, v := range parameters {
		if !e.contains(func(x *Expr) bool { return x.Variable() == v }) {
			unused = append(unused, v.Name())
		}
	}
	for _, text := range e.texts() {
		for _, err := range []error{text.checkPlaceholder(unused), text.checkSum(), text.checkEntity(), checkSeparators(text.parts()), text.checkSprintf()} {
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// texts returns e, and the expressions within it whose text goes into the key.
// The arguments of the user's functions are not among them.
func (e *Expr) texts() []*Expr {
	var inner []*Expr
	switch {
	case e.op == opMap, e.op == opChoice:
		inner = e.args[1:]
	case e.op == opList, e.op == opJoin, (e.op == opConvert || e.op == opBuiltin) && is(e.typ, types.IsString):
		inner = e.args
	}
	all := []*Expr{e}
	for _, arg := range inner {
		all = append(all, arg.texts()...)
	}
	return all
}

var (
	// These are placeholders whatever they name: %s, ${id}, #{id} and {{.ID}}.
	certainPlaceholder = regexp.MustCompile(`%(?:0\d+)?[sdvq]\b|[$#]\{[^{}]+\}|\{\{[^{}]+\}\}`)
	// These are placeholders only if they name a parameter that the key does not use.
	// In "{order}:"+order.ID, the braces are a Redis hash tag.
	likelyPlaceholder = regexp.MustCompile(`(?:[{<#$@+]|/:)\s*([\pL_][\pL\pN_]*)[\pL\pN_.]*[}>]?`)
)

// checkPlaceholder refuses a constant such as "order:{id}", which nothing fills in. unused
// has the names of the parameters that the key does not read.
func (e *Expr) checkPlaceholder(unused []string) error {
	if e.value == nil || e.value.Kind() != constant.String {
		return nil
	}
	text := constant.StringVal(e.value)
	placeholder, name := certainPlaceholder.FindString(text), "id"
	for _, match := range likelyPlaceholder.FindAllStringSubmatch(text, -1) {
		if i := slices.IndexFunc(unused, func(parameter string) bool { return strings.EqualFold(parameter, match[1]) }); i >= 0 {
			placeholder, name = match[0], unused[i]
		}
	}
	if placeholder == "" {
		return nil
	}
	return errorAt(e.offset, `nothing fills in %s, so all calls would share this text: join the value with +, as in "order:"+%s`, placeholder, name)
}

// checkSum refuses a+b+":x" for two numbers, where the author probably expected + to join
// them.
func (e *Expr) checkSum() error {
	if e.op != opFormat || !e.args[0].addsVariables || e.args[0].parenthesis != 0 {
		return nil
	}
	return errorAt(e.offset, `%s adds the numbers, so 1 and 4 would share a key with 2 and 3: put text between them, as in a+":"+b, or put the sum in parentheses if you mean it`, e)
}

// checkEntity refuses a key that is made with the String method of an entity, such as an
// order. That text changes with the entity's state, so two calls on one order could take
// different keys. A struct that is only an identifier is allowed.
func (e *Expr) checkEntity() error {
	if e.op != opCall || len(e.args) != 1 || e.args[0].op != opSelect || e.args[0].object.Name() != "String" {
		return nil
	}
	value := e.args[0].args[0]
	return value.checkAsEntity(e.label != value.label)
}

// checkAsEntity is checkEntity for the value whose text goes into the key. spelledOut says
// that the directive calls String explicitly.
func (e *Expr) checkAsEntity(spelledOut bool) error {
	named, _ := types.Unalias(pointee(e.typ)).(*types.Named)
	fields, isStruct := coreType(pointee(e.typ)).(*types.Struct)
	if named == nil || !isStruct || fields.NumFields() < 2 || identifierName.MatchString(named.Obj().Name()) {
		return nil
	}
	const why = "%s is a whole %s, whose String may change with its state, and the key with it: "
	for _, name := range []string{"ID", "Id", "id", "UUID", "uuid"} {
		if id := selection(e, name, e.pkg); id != nil {
			return errorAt(e.offset, why+"write %s", e, named.Obj().Name(), id)
		}
	}
	opaque := !slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool { return visible(field, e.pkg) })
	if spelledOut || opaque || !canBeNil(e.typ) && types.Comparable(named) && !hasState(fields) {
		return nil
	}
	return errorAt(e.offset, why+"name the field that identifies it, or write %[1]s.String() if that never changes", e, named.Obj().Name())
}

var (
	identifierName = regexp.MustCompile(`(?:ID|Id|Key|Ref|Name|Path|URL|URN|Addr|Address)$`)
	stateName      = regexp.MustCompile(`(?i)(?:state|status|balance|updated)`)
)

func hasState(fields *types.Struct) bool {
	return slices.ContainsFunc(slices.Collect(fields.Fields()), func(field *types.Var) bool { return stateName.MatchString(field.Name()) })
}

var verb = regexp.MustCompile(`%[-+# \d.]*.`)

// checkSprintf applies checkEntity and checkSeparators to the arguments of fmt.Sprintf.
func (e *Expr) checkSprintf() error {
	if e.op != opCall || len(e.args) < 2 || e.args[1].value == nil {
		return nil
	}
	if function, ok := e.args[0].object.(*types.Func); !ok || function.FullName() != "fmt.Sprintf" {
		return nil
	}
	format, arguments := constant.StringVal(e.args[1].value), e.args[2:]
	var touching []*Expr // the arguments since the last separator
	end := 0
	for _, at := range verb.FindAllStringIndex(format, -1) {
		text := format[at[0]:at[1]]
		if text == "%%" || len(arguments) == 0 {
			continue
		}
		delimited := strings.ContainsAny(text, "123456789q") // by a width or by quotes
		if at[0] > end || delimited {
			touching = nil
		}
		if !delimited {
			touching = append(touching, arguments[0])
		}
		if err := cmp.Or(arguments[0].checkAsEntity(false), checkSeparators(touching)); err != nil {
			return err
		}
		arguments, end = arguments[1:], at[1]
	}
	return nil
}

// checkSeparators refuses two variable parts with nothing between them, since different
// values could then give the same key.
func checkSeparators(all []*Expr) error {
	parts := slices.DeleteFunc(slices.Clone(all), func(part *Expr) bool { return part.value != nil && is(part.typ, types.IsString) && part.Prefix() == "" })
	for i := 1; i < len(parts); i++ {
		if x, y := parts[i-1], parts[i]; !x.delimits(true) && !y.delimits(false) {
			return errorAt(y.offset, `nothing separates %s from %s, so "1", "23" would share a key with "12", "3": write %s+":"+%s`, x, y, x.operand(), y.operand())
		}
	}
	return nil
}

// settingName matches a field that is configured once, such as s.keyPrefix.
var settingName = regexp.MustCompile(`(?i)(?:prefix|suffix|sep|separator)$`)

// delimits reports whether a part of a key has a clear boundary at its end or, if end is
// false, at its start.
func (e *Expr) delimits(end bool) bool {
	switch {
	case e.value != nil, e.op == opGlobal, e.op == opSelect && settingName.MatchString(e.object.Name()):
		return true
	case e.op == opChoice:
		return e.args[1].delimits(end) && e.args[2].delimits(end)
	case e.op == opJoin && end:
		return e.args[len(e.args)-1].delimits(end)
	case e.op == opJoin, e.op == opConvert:
		return e.args[0].delimits(end)
	case e.op == opCall && e.args[0].op == opSelect && e.args[0].object.Name() == "String":
		_, fixedWidth := coreType(pointee(e.args[0].args[0].typ)).(*types.Array) // a UUID
		return fixedWidth
	}
	return false
}
