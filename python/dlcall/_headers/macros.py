"""What a macro stands for: a constant, another name, or one call of a function."""

from .._c.functions import Function
from .._c.macros import Expander, Macro
from .._c.scope import Scope
from .._c.tokens import Refusal, Token, Tokens, flatten, make_token, split_commas, tokenize

# Far more than any constant needs. A header has thousands, so each gets less than `declare=`.
MAX_CONSTANT_EXPANSION = 20_000
# For the macros that tell a function who calls it, as OPENSSL_malloc does.
_CALLER = {"__FILE__": '"<python>"', "__LINE__": "0", "__func__": '"<python>"'}
_STAND_IN = "dlc_argument_"


def expansion(name: str, macros: dict[str, Macro]) -> Tokens:
    """Without its outer parentheses. A macro that takes arguments is given stand-ins."""
    macro = macros[name]
    if macro.parameters is None and macro.body.isalnum() and macro.body[0].isdigit():
        return [make_token(macro.body, "", 0)]
    use = name if macro.parameters is None else f"{name}({','.join(_stand_ins(macro))})"
    words = Expander(macros, MAX_CONSTANT_EXPANSION).expand(use)
    if macro.parameters is not None:
        words = [_CALLER.get(word, word) for word in words]
    return _bare(tokenize("".join(words), "", 0))


def _stand_ins(macro: Macro) -> list[str]:
    return [f"{_STAND_IN}{i}" for i in range(len(macro.parameters or ()))]


def _bare(tokens: Tokens) -> Tokens:
    while len(tokens) == 1 and tokens[0] == "()":
        tokens = tokens[0].inner
    return tokens


def called(tokens: Tokens) -> str:
    """The function, if `tokens` are one call."""
    callee = _bare(tokens[:1])
    return str(callee[0]) if tokens[1:] == ["()"] and len(callee) == 1 else ""


def arguments(call: Tokens) -> list[list[Token]]:
    return split_commas(call[1].inner) if call[1].inner else []


def _passed(tokens: Tokens, scope: Scope) -> Tokens:
    """A cast to a pointer changes no bit."""
    tokens = _bare(tokens)
    cast = tokens[0].inner if tokens[1:] and tokens[0] == "()" else ()
    if cast and scope.is_type(cast[0]) and scope.type_name(cast).kind == "pointer":
        return _passed(tokens[1:], scope)
    return tokens


def as_function(
    name: Token, macro: Macro, call: Tokens, target: Function, scope: Scope
) -> Function:
    """`target` with the arguments that the macro supplies fixed, as zlib's deflateInit has it."""
    given = arguments(call)
    expected = _stand_ins(macro)
    if macro.variadic or target.variadic or len(given) != len(target.parameters):
        raise Refusal("it does not give each parameter one argument")
    parameters = []
    for parameter, argument in zip(target.parameters, given, strict=True):
        if expected and list(_passed(argument, scope)) == expected[:1]:
            del expected[0]
        elif any(_STAND_IN in word for word in flatten(argument)):  # `#x` puts it in a string
            raise Refusal("it does not pass its arguments on as they are")
        else:
            fixed = make_token("DLC_FIXED", name.file, name.line, argument)
            fixed.called = True
            parameter = parameter._replace(annotations={"DLC_FIXED": fixed})
        parameters.append(parameter)
    if expected:
        raise Refusal("it leaves out an argument")
    return target._replace(name=name, parameters=tuple(parameters))
