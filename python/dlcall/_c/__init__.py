"""Reads C declarations. It carries annotations along as tokens, and gives them no meaning.

annotations, headers     the words and types that are known without being defined
scanner, preprocessor    text into statements, with macros
old_style                K&R definitions into statements with prototypes
includes                 a source and its headers into one text, for NVRTC
tokens, declarators      statements into tokens, and which of them are what
cplusplus, spelled       the little C++ that is read as C, and its names as single tokens
namespaces, templates    which definition a name means, and the parts of a C++ signature
symbols                  where each name is defined
types, scope, layout     what a type's name means, and its size
members, vectors         what a struct holds, and whether it is a row of numbers
grammar, constants       what a constant is worth, with blocks for statement expressions
functions                a function's declaration
"""
