import re

from dshconf.plugins.mcp.schema import PortableSchema


def test_property_names_are_portable_and_come_back_as_the_server_wrote_them():
    rows = {"items": {"properties": {"@id": {"const": {"properties": {"$x": 1}}}}}}
    properties = {"$filter": {}, "filter": {}, "ids[]": rows, "名": {}, "x" * 70: {}}
    portable = PortableSchema({"properties": properties, "required": ["$filter"]})
    names = list(portable.schema["properties"])
    assert len(names) == 5 and all(re.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name) for name in names)
    assert (portable.schema["required"], names[1]) == ([names[0]], "filter")
    [(inner, schema)] = portable.schema["properties"][names[2]]["items"]["properties"].items()
    assert inner != "@id" and schema == rows["items"]["properties"]["@id"]
    arguments = {names[0]: "a", "filter": "b", names[2]: [{inner: 1}]}
    assert portable.restored(arguments) == {"$filter": "a", "filter": "b", "ids[]": [{"@id": 1}]}


def test_references_and_dependencies_follow_a_new_name():
    properties = {"$a/b": {"properties": {"@c": {}}}, "d": {"$ref": "#/properties/%24a~1b/properties/@c"}}
    depends = {"dependentRequired": {"$a/b": ["d"], "d": ["$a/b"]}, "dependentSchemas": {"$a/b": {"required": ["d"]}}}
    schema = PortableSchema({"properties": properties, **depends}).schema
    outer, _ = schema["properties"]
    (inner,) = schema["properties"][outer]["properties"]
    assert schema["properties"]["d"] == {"$ref": f"#/properties/{outer}/properties/{inner}"}
    assert schema["dependentRequired"] == {outer: ["d"], "d": [outer]} and [*schema["dependentSchemas"]] == [outer]
