"""Forestry terms in column names and cells, as patterns over `normalise_words` text.

A term alone rarely decides a reading. It selects the columns whose values are then examined, and
the column that an error message suggests.
"""

import re


def _compile(words: str, ideographs: str = "") -> re.Pattern[str]:
    """Match any of `words` as a whole word, or any of `ideographs` anywhere."""
    alternatives = "|".join(word.replace("_", " ") for word in words.split())
    return re.compile("|".join([rf"\b(?:{alternatives})\b", *ideographs.split()]))


ENGLISH_DIAMETER = _compile(r"d dbh\w* dia diam diameter\w* gbh cbh girth circumference")
DIAMETER = _compile(
    r"d dbh\w* dap dhp bhd dhb dn dia diam\w* \w*diameter \w*durchmesser ø srednica piersnica "
    r"lapimitta lpm prumer tloustka atmero диаметр\w* д",
    "直径 直徑 胸径 胸徑 직경",
)
GIRTH = _compile(
    r"gbh cbh cap chp girth\w* circ\w* \w*umfang perimet\w* \w*omtrek omkre\w+ obwod obvod "
    r"keliling chu_vi ymparys\w* [cg]_(?:130|13|1_3|150) окружн\w* обхват",
    "周囲 周長 周长 胸围 胸圍 幹周 둘레",
)
HEIGHT = _compile(
    r"h ht hgt htot htotal height\w* alt altura altezza hauteur \w*hohe \w*hoehe hoogte hojd "
    r"pituus wysokosc vyska tinggi высота",
    "樹高 树高 수고",
)
# Words that make a diameter or a height something other than the stem's own.
OTHER_DIMENSION = _compile(
    r"crown canopy copa krone\w* houppier class classe klasse basal base root collar stump prev\w* "
    r"pom hom measurement breast_height_m bole fuste merch\w* com\w* sd err\w* growth inc\w*t"
)
PLOT = _compile(
    r"\w*plot\w* plt parcel\w* placette \w*flache \w*flaeche stichprobe\w* \w*kreis provyta koeala "
    r"proefvlak petak parent площад\w* transect\w*",
    "样地 樣地 样方 調査区 プロット 표본점",
)
SITE = re.compile(
    r"^(site|sitio|locality|location|standort|forest|stand|cluster)( id| name| code)?$"
)
# These may contain plots, or be parts of one.
BLOCK = _compile(
    r"block bloco bloque bloc transect\w* farm stratum talhao rodal compartment abteilung village "
    r"treatment county\w* region district property"
)
SUBPLOT = _compile(r"sub\w* quadrat\w* quad quadrant cell nest sector section row line linha fila")
SPECIES = _compile(
    r"s sp spp spec\w* spcd espec\w* essence art baumart \w*name nom\w* tax\w* genus gattung "
    r"family gatunek jenis порода вид",
    "树种 樹種 种名 種名 수종",
)
TAG = re.compile(
    r"\b(?:\w*tag|tagno|individ\w*|indvd|treeid|stemid|treeno|baumnr|baumnummer|placa|plaqueta)\b"
    r"|^(?:(?:n|no|nr|num|id) )?(?:tree|stem|plant|arbol|arvore|arbre|albero|baum|boom|fuste|tige)"
    r"(?: (?:id|no|nr|num|number|code|label|key))?$|树号|樹木番号|個体"
)
CENSUS = _compile(
    r"census\w* censo survey event\w* visit\w* campaign campagne cycle invyr measyear inventory "
    r"inventario inventaire inventur aufnahme medicao medicion remeasurement occasion round"
)
# These name a census only where each value is one run of a plot's rows.
PERIOD = _compile(r"period\w* time season measurement meas yy age idade edad alter")
DATE = _compile(r"\w*date\w* year yr fecha data datum jahr annee ano anno дата год", "日期 年 日付")
NOT_A_SURVEY_DATE = _compile(
    r"tagged team crew observer leader method type "
    r"plant\w*d planting plantacion plantio pflanz\w* estab\w* birth age germ\w* origin recruit\w* "
    r"death died elev\w* alt\w* edit\w* modif\w* creat\w* entry entered submi\w* x y"
)
COUNT = _compile(
    r"n nb freq\w* frecuencia tally qty quantity number count anzahl cantidad quantidade nombre "
    r"effectif aantal antal jumlah количество abundance \w*zahl n?trees n?stems individuals",
    "株数 本数 数量",
)
AREA = _compile(
    r"area size \w*flache \w*flaeche \w*grosse superficie surface oppervlakte areal luas площадь",
    "面积 面積 면적",
)
RADIUS = _compile(r"radius radio raio rayon raggio straal радиус", "半径")
EXPANSION_FACTOR = _compile(
    r"tpa tph sph expansion expf? fexp "
    r"(?:n|trees|stems)_(?:per_)?(?:ha|hectare|ac\w*)"
)
BASAL_AREA_FACTOR = _compile(r"baf basal_area_factor zahlfaktor")
RECORD_ID = _compile(r"\w*id index key cn")

STATUS = _compile(
    r"\w*status\w* state stat condition cond vitality vital vigou?r health fate survival decay\w* "
    r"livedead history veget "
    r"estado condicion condicao situacao sanidad\w* etat statut sanitaire stato zustand vitalitat "
    r"toestand tila stan kondisi состояние",
    "状态 狀態 状態 生死 상태",
)
LIVE = _compile(
    r"live alive living healthy survived viv[oae]s? vivante?s? lebend\w* lebt levende? elava "
    r"zyw[aey] ziv[aey] hidup song живо[ей] жив(?:ая)?",
    "^活 存活 ^生$ 生存 生立 생존",
)
DEAD = _compile(
    r"dead died death deceased mortality snag stump mort[oae]?s? mortalidade? mortalite "
    r"muert[oa]s? tot totholz abgestorben\w* dod død dood kuollut martw[aey] mrtv[aey] mati chet "
    r"tocon souche сухостой мертв\w* мёртв\w* погиб\w*",
    "死 枯 고사",
)
# These mean that a stem no longer counts, but only in a column of statuses.
ABSENT = _compile(
    r"removed cut felled harvested logged missing lost downed windthrown? no_longer(?:_qualifies)? "
    r"sec[oa]? cortad[oa] extraid[oa] coupe chablis durr gefallt entnommen"
)
IMPAIRED = _compile(
    r"good fair poor excellent normal ok sound vigorous dying declining damaged diseased stressed "
    r"leaning suppressed resprout\w* recruit ingrowth"
)
# What may stand beside a word for dead and still describe the whole tree.
WHOLE_TREE = _compile(
    r"standing fallen down(?:ed)? lying tree stem recent(?:ly)? presumed found now and is arbol "
    r"arvore arbre baum en em pie pe sur pied stehend liegend natural",
    "[亡木立れ倒树樹目]",
)
# In a column's name, these make a status that of a part of the tree or of something else.
OTHER_ATTRIBUTE = _compile(
    r"crown canopy copa krone\w* top branch\w* limbs? leaf leaves bark root fraction percent pct "
    r"social\w* sociolog\w* kraft\w* conservation iucn native valid\w* review submi\w* pheno\w* "
    r"tag quality qualidade calidad qualite qualitat gute stem_form forma estrato schicht height ht"
)
INCLUDED = _compile(r"counted included?")
EXCLUDED = _compile(r"excluded?")
TRUE = _compile(r"true t yes y x si sim s oui ja j wahr vrai verdader[oa] verdadeiro да", "^是$")
FALSE = _compile(r"false f no n nao non nein nee falsch faux falso нет", "^否$")
NO_TREE = re.compile(r"|none|nil|empty|no (live )?(trees?|stems?)|sin arboles|vide|leer|vazia")
