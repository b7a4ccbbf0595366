"""ONNX's operators on sequences, optionals and strings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._operator import operator
from .._signatures import (
    Anything,
    DType,
    Floats,
    Index,
    Ints,
    Items,
    Strings,
    T,
    Text,
    TypeLike,
)


@operator("ConcatFromSequence")
def concat_from_sequence(input_sequence: Items, axis: int, new_axis: int = 0) -> Any: ...


@operator("Optional")
def optional(input: Anything = None, type: TypeLike | None = None) -> Any: ...


@operator("OptionalGetElement")
def optional_get_element(input: Anything) -> Any: ...


@operator("OptionalHasElement")
def optional_has_element(input: Anything = None) -> Any: ...


@operator("RegexFullMatch")
def regex_full_match(x: Text, pattern: str | None = None) -> Any: ...


@operator("SequenceAt")
def sequence_at(input_sequence: Items, position: Index) -> Any: ...


@operator("SequenceConstruct")
def sequence_construct(inputs: Sequence[T]) -> Any: ...


@operator("SequenceEmpty")
def sequence_empty(dtype: DType = None) -> Any: ...


@operator("SequenceErase")
def sequence_erase(input_sequence: Items, position: Index = None) -> Any: ...


@operator("SequenceInsert")
def sequence_insert(input_sequence: Items, tensor: T, position: Index = None) -> Any: ...


@operator("SequenceLength")
def sequence_length(input_sequence: Items) -> Any: ...


@operator("SplitToSequence")
def split_to_sequence(input: T, split: Index = None, axis: int = 0, keepdims: int = 1) -> Any: ...


@operator("StringConcat")
def string_concat(x: Text, y: Text) -> Any: ...


@operator("StringNormalizer")
def string_normalizer(
    x: Text,
    case_change_action: str = "NONE",
    is_case_sensitive: int = 0,
    locale: str | None = None,
    stopwords: Strings | None = None,
) -> Any: ...


@operator("StringSplit", "y, z", outputs=2)
def string_split(x: Text, delimiter: str | None = None, maxsplit: int | None = None) -> Any: ...


@operator("TfIdfVectorizer")
def tf_idf_vectorizer(
    x: T,
    max_gram_length: int,
    max_skip_count: int,
    min_gram_length: int,
    mode: str,
    ngram_counts: Ints,
    ngram_indexes: Ints,
    pool_int64s: Ints | None = None,
    pool_strings: Strings | None = None,
    weights: Floats | None = None,
) -> Any: ...
