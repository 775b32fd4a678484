"""JSON Schemas of the model's types. msgspec's own cannot spell a default that is a `Scalar`."""

from typing import Any

import msgspec
from msgspec import inspect

from hotseat.model.values import Scalar, to_plain

Schema = dict[str, Any]

_PLAIN: dict[type, Schema] = {
    inspect.AnyType: {},
    inspect.NoneType: {"type": "null"},
    inspect.BoolType: {"type": "boolean"},
    inspect.FloatType: {"type": "number"},
    inspect.DateTimeType: {"type": "string", "format": "date-time"},
}


class Schemas:
    """Each struct goes into `components` once, and is referred to by name."""

    def __init__(self) -> None:
        self.components: dict[str, Schema] = {}

    def of(self, kind: type) -> Schema:
        return self._schema(inspect.type_info(kind))

    def _schema(self, info: inspect.Type) -> Schema:
        match info:
            case inspect.Metadata():
                return self._schema(info.type) | (info.extra_json_schema or {})
            case inspect.StructType():
                self.components[info.cls.__name__] = self._struct(info)
                return {"$ref": f"#/components/schemas/{info.cls.__name__}"}
            case inspect.UnionType():
                return {"anyOf": [self._schema(option) for option in info.types]}
            case inspect.VarTupleType():
                return {"type": "array", "items": self._schema(info.item_type)}
            case inspect.DictType():
                return {"type": "object", "additionalProperties": self._schema(info.value_type)}
            case inspect.EnumType():
                return {"type": "string", "enum": [member.value for member in info.cls]}
            case inspect.CustomType() if issubclass(info.cls, Scalar):
                return {"type": "string", "title": info.cls.label}
            case inspect.StrType():
                return _given(type="string", pattern=info.pattern)
            case inspect.IntType():
                return _given(type="integer", minimum=info.ge, maximum=info.le)
            case _:
                return _PLAIN[type(info)]

    def _struct(self, info: inspect.StructType) -> Schema:
        properties: dict[str, Schema] = {}
        required = [field.encode_name for field in info.fields if field.required]
        if info.tag_field:
            properties[info.tag_field] = {"type": "string", "enum": [info.tag]}
            required.append(info.tag_field)
        for field in info.fields:
            schema = self._schema(field.type)
            if field.default not in (msgspec.NODEFAULT, msgspec.UNSET):
                schema = schema | {"default": to_plain(field.default)}
            properties[field.encode_name] = schema
        description = " ".join((info.cls.__doc__ or "").split()) or None
        return _given(
            type="object", description=description, properties=properties, required=required
        )


def _given(**keywords: object) -> Schema:
    return {name: value for name, value in keywords.items() if value is not None}
