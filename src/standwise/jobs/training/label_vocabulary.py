"""Words in class, column and file names that identify trees, land cover or sampling units."""

import re
import unicodedata

from standwise.methods.allometry.taxa import DIVISIONS, lineage

# Searched for anywhere in a column name, in lower case and without diacritics.
_UNIT_WORDS = re.compile(
    r"plot|cluster|tract|transe[ck]t|quadrat|tile|photo|foto|image|parcel|placette|grappe"
    r"|conglomerado|probeflache|stichprobe|trakt|provyta|proveflate|koeala|proefvlak|petak"
    r"|площад|样地|樣區|プロット|조사구"
)
# The others are matched against a whole word, in lower case and without diacritics.
_TREE_WORDS = re.compile(
    r"(trees?|snags?|conifer(ous)?|broadlea(f|ved)|deciduous|hardwood|softwood|alder|ash|aspen"
    r"|beech|birch|cedar|cherry|chestnut|cypress|elm|eucalypt|fir|hemlock|hickory|juniper|larch"
    r"|maple|oak|palm|pine|poplar|redwood|spruce|teak|walnut|willow)s?"
    r"|(?!teiche)\w*(ahorn|birke|buche|eiche|erle|esche|fichte|kiefer|larche|tanne)n?|douglasie"
    r"|(bouleau|chene|epicea|epinette|erable|frene|hetre|meleze|peuplier|pin|sapin)[sx]?"
    r"|(abedul|abeto|carvalho|encina|eucalipto|haya|pinheiro|pino|roble|sobreiro)s?"
    r"|abete|faggio|quercia|larice|bjork|gran|furu|koivu|kuusi|manty|brzoza|dab|sosna|swierk"
    r"|береза|дуб|ель|осина|пихта|сосна|\w*[松杉栎櫟桦柏杨]\w*|スギ|ヒノキ|ブナ"
)
_COVER_WORDS = re.compile(
    r"(agriculture|asphalt|background|bare|barren|building|built|clearing|cloud|crop|cropland|field"
    r"|gap|grass|grassland|ground|herb|impervious|lake|lawn|meadow|open|pasture|river|road|rock"
    r"|roof|sand|snow|soil|urban|water|wetland)s?"
    r"|acker|boden|fels|gebaude|gras|grunland|lucke|strasse|wasser|weg|wiese"
    r"|(bati|batiment|champ|eau|herbe|pelouse|prairie|roche|route|sol)s?"
    r"|(agua|camino|carretera|cultivo|edificio|estrada|pastagem|pastizal|pasto|solo|suelo)s?"
    r"|acqua|prato|strada|suolo|mark|vatten|vann|maa|vesi|droga|gleba|woda"
    r"|вода|дорога|луг|поле|почва|水体|水域|道路|草地|裸地|建筑|耕地|地面"
)
# A class that is simply "tree", or its negation, implies that another class is not trees.
_GENERIC_COVER_NAMES = re.compile(
    r"trees?|forest|woodland|canopy|vegetation|baum|wald|arbres?|foret|bosque|floresta|лес"
    r"|(no|non|not) ?(trees?|forest).*"
)
_TREE_COLUMN_WORDS = re.compile(
    r"species|spp?|taxon(id)?|taxa|genus|scientific(name)?|latin|espece|essence|especies?|specie"
    r"|\w*baumart|art|tradslag|treslag|puulaji|boomsoort|gatunek|druh|вид|порода|树种|樹種|수종"
    r"|dbh|bhd|dap|dhp|(tree|crown|stem)s?(id)?|baum|baume|kronen?|arbres?|houppiers?"
    r"|arbol(es)?|arvores?|copas?"
)
# Codes such as QURU and ACSA3 start with two letters of the genus.
_SPECIES_CODE = re.compile(r"(A[BCL]|BE|CA|EU|F[AR]|JU|L[AI]|NY|P[IORS]|QU|T[HIS]|UL)[A-Z]{2,4}\d*")


def is_sampling_unit(column: str) -> bool:
    return bool(_UNIT_WORDS.search(" ".join(_split_words(column))))


def is_tree_name(class_name: str) -> bool:
    """Return whether `class_name` is a Latin name, a species code or a common name of a tree.

    >>> [is_tree_name(name) for name in ("Pinus nigra", "QURU", "Rotbuche", "Bare soil", "7")]
    [True, True, True, False, False]
    """
    words = _split_words(class_name)
    if any(lineage(word)[-1] in DIVISIONS or _TREE_WORDS.fullmatch(word) for word in words):
        return True
    return bool(_SPECIES_CODE.fullmatch(class_name)) and not _COVER_WORDS.fullmatch(words[0])


def is_cover_name(class_name: str) -> bool:
    """Return whether `class_name` belongs to a legend of land cover.

    >>> [is_cover_name(name) for name in ("dry_grass", "Straße", "non-tree", "Water oak")]
    [True, True, True, False]
    """
    words = _split_words(class_name)
    if _GENERIC_COVER_NAMES.fullmatch(" ".join(words)):
        return True
    return any(map(_COVER_WORDS.fullmatch, words)) and not is_tree_name(class_name)


def is_tree_attribute(name: str) -> bool:
    """Return whether a column or file name refers to single trees, as `species` and `dbh_cm` do."""
    return any(map(_TREE_COLUMN_WORDS.fullmatch, _split_words(name)))


def _split_words(text: str) -> list[str]:
    """Return the words of `text`, also of camelCase, in lower case and without diacritics."""
    decomposed = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    normalised = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", decomposed))
    return re.findall(r"[^\W\d_]+", normalised.casefold())
